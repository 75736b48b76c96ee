"""Image decoding and the DINOv2 image encoder."""
