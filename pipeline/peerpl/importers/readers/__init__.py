"""Files and Python's tables, each as blocks of named columns."""
