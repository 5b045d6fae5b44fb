"""What the gate keeps: the baseline, the journal of trials and the record."""
