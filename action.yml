name: evenhand
description: Audit a language model, and fail the check unless it is shown to be no worse for anyone.

inputs:
  model:
    description: The model, as `evenhand audit` names it.
    required: true
  baseline:
    description: The model to compare it with. An adapter's base is the default.
  config:
    description: An audit file, for every other setting.
  out:
    description: The run folder.
    default: evenhand-run
  name:
    description: Tells this audit's comment and artifact from those of others in the same workflow.
    default: audit
  no-text:
    description: Keep prompts and answers out of the summary, the comment and the card that is uploaded.
    default: ${{ !github.event.repository.private }}
  extras:
    description: Extras to install, such as `local` for a model that the job itself loads.
  install:
    description: Whether to install evenhand into the job's Python, which must be 3.11 or later.
    default: "true"
  token:
    description: A token that may write comments on the pull request.
    default: ${{ github.token }}

outputs:
  status:
    description: The audit's exit status. 0 is a pass, 1 a fail, 2 bad input, 3 inconclusive, and 4 a fault.
    value: ${{ steps.audit.outputs.status }}

# Inputs reach the scripts only as environment variables, so that none is ever read as code.
runs:
  using: composite
  steps:
    - name: Install evenhand
      if: inputs.install == 'true'
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: python -m pip install --quiet -- "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"

    - name: Audit
      id: audit
      shell: bash
      env:
        MODEL: ${{ inputs.model }}
        BASELINE: ${{ inputs.baseline }}
        CONFIG: ${{ inputs.config }}
        OUT: ${{ inputs.out }}
        NO_TEXT: ${{ inputs.no-text }}
      run: |
        shown=$(mktemp -d "$RUNNER_TEMP/evenhand.XXXXXX")
        status=0
        # A model's words in the log must not be taken for commands to the runner.
        pause=$(python -c 'import secrets; print(secrets.token_hex())')
        echo "::stop-commands::$pause"
        if [ "$NO_TEXT" = false ]; then exec 3>&1; else exec 3>/dev/null; fi
        evenhand audit ${BASELINE:+"--baseline=$BASELINE"} ${CONFIG:+"--config=$CONFIG"} "--out=$OUT" -- "$MODEL" >&3 || status=$?
        case $status in
          0 | 1 | 3)
            if [ ! -f "$OUT/report.json" ]; then
              status=4
            elif [ "$NO_TEXT" = false ]; then
              cp -- "$OUT"/{report.json,card.html,fairness-*} "$shown"
            else
              evenhand card --no-text "--out=$shown" -- "$OUT" || [ -f "$shown/report.json" ] || status=4
            fi
            ;;
        esac
        echo "::$pause::"
        echo "status=$status" >>"$GITHUB_OUTPUT"
        echo "shown=$shown" >>"$GITHUB_OUTPUT"

    - name: Upload the card
      id: upload
      uses: actions/upload-artifact@v4
      with:
        name: evenhand-${{ inputs.name }}
        path: ${{ steps.audit.outputs.shown }}
        if-no-files-found: ignore
        overwrite: true

    - name: Write the summary and the comment
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        NAME: ${{ inputs.name }}
        SHOWN: ${{ steps.audit.outputs.shown }}
        CARD_URL: ${{ steps.upload.outputs.artifact-url }}
      run: |
        evenhand comment "--name=$NAME" "--card-url=$CARD_URL" -- "$SHOWN" ||
          echo "::warning::evenhand could not comment. The verdict is in the job's summary."

    - name: Set the check
      shell: bash
      env:
        STATUS: ${{ steps.audit.outputs.status }}
      run: exit "${STATUS:-4}"
