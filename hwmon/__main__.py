from hwmon.start import main

main()
