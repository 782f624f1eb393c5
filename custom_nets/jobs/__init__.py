"""Processing directories of cases: results, reruns, cohorts and scoring saved masks."""
