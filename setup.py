"""Maps the top-level folders into one `tabrail` namespace, away from a user's own pipeline.py."""

from setuptools import find_packages, setup

CODE = ["pipeline", "components", "modules"]
FOLDERS = [*CODE, "data", "schemas"]
NESTED = [f"{folder}.{name}" for folder in CODE for name in find_packages(folder)]

setup(
    packages=["tabrail", *(f"tabrail.{name}" for name in FOLDERS + NESTED)],
    package_dir={"tabrail": "package"} | {f"tabrail.{folder}": folder for folder in FOLDERS},
    package_data={"": ["*.gz", "*.md", "*.json", "*.pbtxt", "py.typed", "templates/*"]},
)
