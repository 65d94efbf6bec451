"""Classifiers that learn surgical site infection from a site's own notes and labels.

After "Predicting the occurrence of surgical site infections using text mining and machine learning".
"""

from periop.notes.classifier.learners import METHODS
from periop.notes.classifier.model import NoteClassifier
from periop.notes.classifier.tasks import TASKS, task_texts
from periop.notes.classifier.training import Training, train

__all__ = ["METHODS", "TASKS", "NoteClassifier", "Training", "task_texts", "train"]
