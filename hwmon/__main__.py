import sys

from hwmon.start import main

sys.exit(main())
