"""findings.json and report.html, from the notes that the hook leaves in a run's folder."""
