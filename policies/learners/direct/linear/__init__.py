"""The best linear policy, in closed form. The gradient goes on from it."""
