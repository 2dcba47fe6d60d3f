"""A pan whose position can be read off any frame, and a model that follows it exactly."""

import cv2
import numpy as np
import torch

import dain
from tests.pipeline.doubles import CrossFade, texture
from tests.video.clips import planes_of, read_clip

WIDTH, HEIGHT = 96, 64


def scene(seed=0):
    """Grey, and periodic across, so that it pans without end and without edges."""
    spectrum = np.fft.rfft(texture(WIDTH, HEIGHT, seed)[..., 1].astype(float))
    return spectrum * (np.arange(spectrum.shape[1]) < WIDTH // 6)


def view(position, seed=0):
    """The scene, moved to the right by any number of pixels, as uint8 RGB."""
    spectrum = scene(seed)
    grey = np.fft.irfft(spectrum * np.exp(-2j * np.pi * np.fft.rfftfreq(WIDTH) * position))
    return cv2.cvtColor(grey.round().clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)


def shift_between(first, second):
    """Of two (H,W) pictures, to a sixteenth of a pixel. Only the middle rows count, which leaves room for a timer."""
    rows = np.s_[len(first) // 4 :]
    spectra = [np.fft.rfft(np.asarray(picture, float)[rows]) for picture in (first, second)]
    width = first.shape[1]
    likeness = np.fft.irfft((spectra[0].conj() * spectra[1]).sum(axis=0), 16 * width)
    return (likeness.argmax() / 16 + width / 2) % width - width / 2


def steps_of(pictures):
    greys = [picture[..., 1] if picture.ndim == 3 else picture for picture in pictures]
    return np.array(list(map(shift_between, greys, greys[1:])))


def lumas(path):
    return [planes_of(frame)[0] for frame in read_clip(path).frames]


class Slide(CrossFade):
    """Moves the whole picture across, as a perfect network would."""

    def estimate(self, first, second):
        return first, second, shift_between(first[0, 1].numpy(), second[0, 1].numpy())

    def render(self, motion, t):
        first, second, shift = motion
        turn = -2j * torch.pi * torch.fft.rfftfreq(first.shape[-1]) * shift
        spectrum = (1 - t) * torch.fft.rfft(first) * (turn * t).exp() + t * torch.fft.rfft(second) * (
            turn * (t - 1)
        ).exp()
        return torch.fft.irfft(spectrum, first.shape[-1])


def made_from(frames, **options):
    return [frame.pixels for frame in dain.interpolate_frames(frames, **{"model": Slide(), **options})]
