"""The report for a pull request, or for the summary of a CI job."""
