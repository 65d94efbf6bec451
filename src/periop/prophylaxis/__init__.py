"""The audit of antibiotic prophylaxis: six verdicts on every operation, against a guideline."""

from periop.prophylaxis.due import due
from periop.prophylaxis.findings import ELEMENTS
from periop.prophylaxis.guideline import Guideline
from periop.prophylaxis.results import audit, explained
from periop.prophylaxis.shelf import Shelf
from periop.prophylaxis.survey import audit_survey

__all__ = ["ELEMENTS", "Guideline", "Shelf", "audit", "audit_survey", "due", "explained"]
