import sys

from spice_ros.cli.main import main

sys.exit(main())
