"""The setup, prepared bars, replay, baselines, swaps, and the figures of a history."""
