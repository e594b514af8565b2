# Copy this to .github/workflows/. It needs no AWS credentials, only a prices.json beside cdk.json.
name: Serving cost

on: pull_request

permissions:
  contents: read

jobs:
  cost:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 2 # The merge, and the branch that it goes into.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Synthesize before and after the change
        run: |
          git checkout HEAD^1
          pip install -r requirements.txt
          npx --yes aws-cdk synth --quiet --output main.out
          git checkout "$GITHUB_SHA"
          pip install -r requirements.txt
          npx --yes aws-cdk synth --quiet --output cdk.out
      - name: Compare the bills
        run: >-
          steadyserve cost --app cdk.out --against main.out --prices prices.json
          --max-increase 500 --markdown >> "$GITHUB_STEP_SUMMARY"
