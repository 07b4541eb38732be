"""Random-cell augmentation: `batch[mask] = replacement[mask]`."""
