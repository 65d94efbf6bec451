"""Surgical site infection surveillance: periods, evidence, the review queue and its measured safety."""
