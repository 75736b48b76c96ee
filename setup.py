"""The ROS-free install: `spice` and the Python API. colcon builds with CMakeLists.txt instead."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
MANIFEST = ElementTree.parse(ROOT / "package.xml")

setup(
    name="spice_ros",
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=MANIFEST.findtext("license"),
    python_requires=">=3.10",
    packages=find_packages(include=["spice_ros*"]),
    include_package_data=True,  # what MANIFEST.in lists
    install_requires=(ROOT / "requirements.txt").read_text().splitlines(),
    entry_points={"console_scripts": ["spice = spice_ros.cli.main:main"]},
    # A subdirectory, because colcon treats each entry of build/ as a package's.
    options={"build": {"build_base": "build/setuptools"}},
)
