"""Many fits that share their work: folds, penalties and prefixes of the rows."""
