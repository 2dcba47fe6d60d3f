"""Sound along any time map, at its own pitch.

The output is made of short overlapping grains. Each is cut near the source time that the map gives for it, where it
best continues the grain before (WSOLA). So no error adds up. An attack is played once, whole, at its exact time.

All channels are cut at the same places, which keeps them in phase. Only channels that hold deep bass which the others
lack, as an LFE channel does, get places of their own.
"""

import bisect
import copy
import math
from fractions import Fraction

import numpy as np

from dain.timing.time_map import TimeMap

# In seconds. The search spans a period of 50 Hz, and under deep bass one of 20 Hz. Speech would echo with the latter.
_HOP, _SEARCH, _BASS_SEARCH = 0.018, 0.010, 0.025
_DEEP_HZ, _BASS_HZ = 70, 150
_MUCH, _MOST, _NEARLY_ALL = 0.1, 0.95, 0.999  # Shares of the energy.
_BLOCK, _ATTACK_LENGTH, _ATTACK_SPACING = 0.002, 0.008, 0.075
_QUIET_BLOCKS, _ATTACK_RISE, _SILENCE = 16, 8, 1e-7


class _AttackFinder:
    """An attack is a block whose treble is much louder than that of all the blocks just before it."""

    def __init__(self, rate: int) -> None:
        self.attacks: list[int] = []
        self._spacing = _ATTACK_SPACING * rate
        self._attack_energy = 0.0  # Of the last one.
        self._energies = [0.0] * _QUIET_BLOCKS

    def search(self, blocks: np.ndarray, position: int) -> None:
        """Takes the treble's power as (blocks, samples), from this sample on."""
        for block, energy in zip(blocks, blocks.mean(axis=1).tolist(), strict=True):
            is_apart = not self.attacks or position - self.attacks[-1] > self._spacing
            if energy > _ATTACK_RISE * (max(self._energies) if is_apart else self._attack_energy) + _SILENCE:
                if not is_apart:
                    self.attacks.pop()  # That was the echo which a lossy codec puts before an attack.
                self.attacks.append(position + int(np.argmax(block >= energy)))
                self._attack_energy = energy
            self._energies = [*self._energies[1:], energy]
            position += len(block)


class Stretcher:
    """Takes and gives float32 (channels, samples), without gaps. The first sample in is at source time `start`.

    The channels may belong to several `tracks`. An attack in one counts, however loud the others are.
    """

    def __init__(self, time_map: TimeMap, start: Fraction, rate: int, channels: int, tracks: int = 1) -> None:
        self._time_map, self._start, self._rate = time_map, start, rate
        self._output_start = time_map.output_time(start)
        self._hop, self._search, self._block = (max(1, round(length * rate)) for length in (_HOP, _SEARCH, _BLOCK))
        self._bass_search = max(1, round(_BASS_SEARCH * rate))
        self._window = np.hanning(1 << (2 * self._hop).bit_length()).astype(np.float32)
        self._fade_in = (np.sin(np.pi / 2 * (np.arange(self._hop) + 0.5) / self._hop) ** 2).astype(np.float32)
        self._samples = np.zeros((channels, 0), np.float32)
        self._dropped = 0  # How many samples came before those.
        self._made = 0
        self._centres = np.zeros(channels, int)  # Of each channel's last grain, in samples of the source.
        self._attacks: list[int] = []
        self._searched = 0
        self._finders = [_AttackFinder(rate) for _ in range(tracks)]

    def push(self, samples: np.ndarray) -> np.ndarray:
        self._samples = np.concatenate([self._samples, samples], axis=1)
        self._find_attacks()
        pieces = [self._samples[:, :0]]
        ahead, behind = (4 * self._hop + 2 * search for search in (self._search, self._bass_search))
        while self._source_of(self._made + 2 * self._hop) + ahead < self._searched:
            pieces.append(self._next_hop())
        self._forget_before(min(int(self._centres.min()), self._source_of(self._made)) - behind)
        return np.concatenate(pieces, axis=1)

    def finish(self) -> np.ndarray:
        missing = self._output_of(self._dropped + self._samples.shape[1]) - self._made
        pieces = [self._next_hop() for _ in range(math.ceil(missing / self._hop))]
        return np.concatenate([self._samples[:, :0], *pieces], axis=1)[:, :missing]

    def channel(self, index: int) -> "Stretcher":
        """One that goes on from here with only this channel, which is a track of its own."""
        single = copy.copy(self)
        single._samples, single._finders = self._samples[index : index + 1], [self._finders[index]]
        single._centres = self._centres[index : index + 1].copy()
        return single

    def _source_of(self, output_sample: int) -> int:
        time = self._time_map.source_time(self._output_start + Fraction(output_sample, self._rate))
        return round((time - self._start) * self._rate)

    def _output_of(self, source_sample: int) -> int:
        time = self._time_map.output_time(self._start + Fraction(source_sample, self._rate))
        return round((time - self._output_start) * self._rate)

    def _cut(self, start: int, length: int) -> np.ndarray:
        """Silence lies beyond both ends."""
        piece = np.zeros((len(self._samples), length), np.float32)
        skipped = min(max(0, self._dropped - start), length)
        held = self._samples[:, max(0, start - self._dropped) :][:, : length - skipped]
        piece[:, skipped : skipped + held.shape[1]] = held
        return piece

    def _next_hop(self) -> np.ndarray:
        """The last grain fades out while the next fades in."""
        fading = self._half_grains(0)
        self._made += self._hop
        wanted = self._source_of(self._made)
        for channels, search in self._groups(wanted):
            self._centres[channels] = self._choose_centre(fading[channels], channels, wanted, search)
        return fading + (self._half_grains(-self._hop) - fading) * self._fade_in

    def _half_grains(self, offset: int) -> np.ndarray:
        cuts = {centre: self._cut(centre + offset, self._hop) for centre in set(self._centres.tolist())}
        return np.array([cuts[centre][channel] for channel, centre in enumerate(self._centres)])

    def _groups(self, position: int) -> list[tuple[np.ndarray, int]]:
        """Masks of the channels that are cut at one place near this sample, each with how far to search for it."""
        size = len(self._window)
        power = np.abs(np.fft.rfft(self._cut(position - size // 2, size) * self._window)) ** 2
        deep, bass = (power[:, : round(hertz * size / self._rate) + 1].sum(axis=1) for hertz in (_DEEP_HZ, _BASS_HZ))
        total = power.sum(axis=1)
        apart = bass > _NEARLY_ALL * total
        apart &= bass[apart].sum() > _MOST * bass.sum()
        return [
            (group, self._bass_search if deep[group].sum() > _MUCH * total[group].sum() else self._search)
            for group in (~apart, apart)
            if group.any()
        ]

    def _choose_centre(self, fading: np.ndarray, channels: np.ndarray, wanted: int, search: int) -> int:
        index = bisect.bisect(self._attacks, wanted)
        earlier, later = self._attacks[max(0, index - 1) : index], self._attacks[index : index + 1]
        for attack in (*earlier, *later):
            if abs(offset := self._made - self._output_of(attack)) <= self._hop:
                return attack + offset
        # Any other grain that held the attack would play it again.
        lowest = max([self._hop, *(attack + self._hop + round(_ATTACK_LENGTH * self._rate) for attack in earlier)])
        highest = min([self._dropped + self._samples.shape[1] - self._hop, *(attack - self._hop for attack in later)])
        first = max(min(wanted - search, highest - 2 * search), lowest)
        last = max(first, min(max(first + 2 * self._search, wanted + search), highest))
        stretch = self._cut(first - self._hop, last - first + self._hop)[channels]
        return first + self._best_match(fading, stretch, wanted - first)

    def _best_match(self, piece: np.ndarray, stretch: np.ndarray, preferred: int) -> int:
        """The offset in `stretch` at which all channels together are most like `piece`."""
        wanted, offered = piece.astype(np.float64), stretch.astype(np.float64)
        size = 1 << (offered.shape[1] - 1).bit_length()
        products = (np.fft.rfft(offered, size) * np.fft.rfft(wanted, size).conj()).sum(axis=0)
        total = np.concatenate([[0], np.cumsum((offered**2).sum(axis=0))])
        energies = total[self._hop :] - total[: -self._hop]
        likeness = np.fft.irfft(products, size)[: len(energies)] / np.sqrt(energies + _SILENCE)
        return int(np.argmax(likeness - 1e-12 * np.abs(np.arange(len(likeness)) - preferred)))

    def _find_attacks(self) -> None:
        count = (self._dropped + self._samples.shape[1] - self._searched) // self._block
        treble = np.diff(self._cut(self._searched - 1, count * self._block + 1)) ** 2
        for finder, channels in zip(self._finders, np.split(treble, len(self._finders)), strict=True):
            finder.search(channels.mean(axis=0).reshape(count, self._block), self._searched)
        self._searched += count * self._block
        # Between two attacks there must be room for a grain that holds neither.
        spacing, self._attacks = 2 * self._hop + _ATTACK_LENGTH * self._rate, []
        for attack in sorted(attack for finder in self._finders for attack in finder.attacks):
            if not self._attacks or attack - self._attacks[-1] >= spacing:
                self._attacks.append(attack)

    def _forget_before(self, sample: int) -> None:
        if (count := min(sample, self._searched - 1) - self._dropped) > 0:
            self._samples, self._dropped = self._samples[:, count:], self._dropped + count
            for finder in self._finders:
                del finder.attacks[: max(0, bisect.bisect(finder.attacks, self._dropped) - 1)]
