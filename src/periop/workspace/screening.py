"""Infection surveillance."""

from periop.workspace.screen_training import ScreenTraining


class Screening(ScreenTraining):
    """Settings, reviews, the queue, its safety and its models: each class builds on the one before."""
