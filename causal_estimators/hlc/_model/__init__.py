"""What a latent tree is: its shape, its tables and its leaves."""
