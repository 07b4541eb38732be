name: CI
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    # The script installs Debian's packages, and its tests make network namespaces.
    container:
      image: debian:12
      options: --privileged
    steps:
      - run: apt-get update -qq && apt-get install -qq -y ca-certificates git
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # A test makes workspaces with the code of earlier releases.
      - run: git config --global --add safe.directory "$PWD" && .ci/run
