"""The report as one HTML page. Python words every figure; the script only sorts and draws."""
