"""Records, answers, options, errors and limits, and help with arrays, threads and devices."""
