"""What compiled kernels of several pipelines share. A pipeline's own kernels sit beside their stage."""
