"""A flag may be shortened while it stays unique. Short forms that release 0.1 took keep their meaning for good."""

from collections.abc import Iterator, Sequence

FLAGS_OF_RELEASE_0_1 = {
    "interpolate": (
        "allow-damage codec crf dedup device encoder-option end end_frame factor fps frame_input_dir frame_output_dir "
        "help input-fps json lossless model netName no-cuts no-hardware-codecs output overwrite pipe-format ray "
        "segment-seconds slow start start_frame time_step weights"
    ),
    "train": (
        "batch-size batch_size crop datasetPath device epochs flow-guidance help hold-out init learning-rate lr "
        "minutes model netName numEpoch o out overlay-weight pool-gigabytes pretrained real-share resume seed "
        "sharpness-weight steps tensorboard validation"
    ),
    "evaluate": "device help json model weights",
    "compare": (
        "allow-damage dedup device end factor fps help input-fps model no-cuts output-start overwrite size slow start "
        "weights"
    ),
    "doctor": "help",
}


def spelled_out(command: str, words: Sequence[str]) -> Iterator[str]:
    """The command's words, with those short forms in full, so that no newer flag makes them ambiguous."""
    flags = [f"--{name}" for name in FLAGS_OF_RELEASE_0_1.get(command, "").split()]
    for index, word in enumerate(words):
        if word == "--":
            yield from words[index:]
            return
        short, equals, value = word.partition("=")
        meant = [flag for flag in flags if short.startswith("--") and flag.startswith(short)]
        yield meant[0] + equals + value if len(meant) == 1 else word
