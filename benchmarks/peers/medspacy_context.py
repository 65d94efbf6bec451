"""medspaCy's findings and context: reads a JSON job on standard input, writes JSON to standard output."""

import json
import sys
import time

import medspacy
from loguru import logger
from medspacy.ner import TargetRule

logger.remove()
job = json.load(sys.stdin)
nlp = medspacy.load(medspacy_enable=["medspacy_target_matcher", "medspacy_context"])
nlp.add_pipe("sentencizer", first=True)
nlp.get_pipe("medspacy_target_matcher").add([TargetRule(term, "FINDING") for term in job["terms"]])
list(nlp.pipe(job["texts"][:5]))
start = time.process_time()
found = [
    (note, entity.start_char, entity.end_char, entity._.is_negated)
    for note, doc in enumerate(nlp.pipe(job["texts"]))
    for entity in doc.ents
]
json.dump({"seconds": time.process_time() - start, "found": found}, sys.stdout)
