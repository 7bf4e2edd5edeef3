name: spladecar parity
description: Checks the scores of Elasticsearch or OpenSearch against an independent reference, and names the cause of any difference.

inputs:
  url:
    description: The cluster's address.
    default: http://127.0.0.1:9200
  index:
    description: The index, alias, pattern or data stream to check. Give this or corpus.
  corpus:
    description: A file of documents to check in a temporary index.
  queries:
    description: A file of query texts. Without it, queries are drawn from the documents.
  searches:
    description: A file of search bodies in the engine's DSL.
  baseline:
    description: A file that was recorded with --update. The step fails if scoring has moved since.
  sidecar:
    description: The URL of a running spladecar serve, to encode through.
  junit:
    description: Where to write a JUnit report.
  arguments:
    description: Further arguments, one a line.

runs:
  using: composite
  steps:
    - uses: actions/setup-go@v5
      with:
        go-version-file: ${{ github.action_path }}/go.mod
        cache: false
    # Inputs travel as variables, so that none of them is ever read as shell code.
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/parity-action.sh"'
      env:
        SPLADECAR_URL: ${{ inputs.url }}
        INPUT_INDEX: ${{ inputs.index }}
        INPUT_CORPUS: ${{ inputs.corpus }}
        INPUT_QUERIES: ${{ inputs.queries }}
        INPUT_SEARCHES: ${{ inputs.searches }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_SIDECAR: ${{ inputs.sidecar }}
        INPUT_JUNIT: ${{ inputs.junit }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
