"""What hwmon's hits and stops cost, and which figures that puts in doubt."""
