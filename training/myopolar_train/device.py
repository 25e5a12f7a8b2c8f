"""Where networks are trained, and how a run is made repeatable."""

import torch


def training_device() -> torch.device:
    """A GPU where there is one. `CUDA_VISIBLE_DEVICES` chooses among them, or hides them."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def seed_training(seed: int) -> None:
    """Fix the starting weights and the order of batches, on every device."""
    torch.manual_seed(seed)
    torch.backends.cudnn.deterministic = True
