"""What CUDA does in its own way: the reduction in two stages."""
