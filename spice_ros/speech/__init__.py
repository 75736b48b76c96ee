"""Audio decoding, VAD and speech recognition. Decoded audio is mono float32 at `SAMPLE_RATE`."""

SAMPLE_RATE = 16_000
