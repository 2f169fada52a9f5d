"""Accounts that trade the training dates, as reinforcement-learning environments."""
