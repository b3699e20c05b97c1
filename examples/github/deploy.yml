# Reviews each pull request against the cluster, and on its merge applies what was reviewed.
# Copy it to .github/workflows/. docs/ci.md says what it needs.
name: deploy

on:
  pull_request:
    types: [opened, synchronize, reopened, closed]
    branches: [main]
    paths: ["manifests/**"]

env:
  # One list of flags serves diff, policy and apply.
  FLAGS: --applyset shop -n shop --prune --wait --backup backup --policy policy.yaml -R -f manifests/
  KUBECONFIG: ${{ github.workspace }}/kubeconfig
  GH_TOKEN: ${{ github.token }}

jobs:
  review:
    if: github.event.action != 'closed'
    runs-on: ubuntu-latest
    permissions: {contents: read, pull-requests: write}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/checkout@v5
        with: {ref: "${{ github.base_ref }}", path: base}
      - name: Install the plugin, and log in as the reviewer
        env:
          REPOSITORY: ${{ vars.APPLYCRD_REPOSITORY }}
          RELEASE: ${{ vars.APPLYCRD_RELEASE }}
          CREDENTIALS: ${{ secrets.REVIEWER_KUBECONFIG }}
        run: |
          gh release download "$RELEASE" --repo "$REPOSITORY" --pattern '*linux*amd64.tar.gz' --output - |
            sudo tar -xz -C /usr/local/bin kubectl-applycrd
          (umask 077 && printf '%s' "$CREDENTIALS" >"$KUBECONFIG")
      - id: diff
        name: Work out the plan
        # Exit status 1 says only that there are changes.
        run: |
          read -ra flags <<<"$FLAGS"
          kubectl applycrd diff --read-only -o markdown --save-plan plan "${flags[@]}" >comment.md || [ $? -eq 1 ]
      - id: comment
        name: Post the comment, also on a refusal
        if: ${{ !cancelled() && steps.diff.outcome != 'skipped' }}
        env: {NUMBER: "${{ github.event.number }}"}
        run: gh pr comment "$NUMBER" --body-file comment.md --edit-last --create-if-none
      - id: check
        name: Lint, and check the CRDs for breaking changes
        if: ${{ !cancelled() }}
        run: |
          kubectl applycrd --dry-run=client -R -f manifests/
          touch accepted.json
          kubectl applycrd check --old base/manifests/ --accept accepted.json -R -f manifests/
      - id: encrypt-plan
        name: Encrypt the plan, which holds hashes of Secret values
        env: {PASSPHRASE: "${{ secrets.PLAN_PASSPHRASE }}"}
        run: |
          : "${PASSPHRASE:?}"
          openssl enc -aes-256-cbc -pbkdf2 -pass env:PASSPHRASE -in plan -out plan.enc
      - uses: actions/upload-artifact@v6
        with: {name: plan, path: plan.enc}

  merge:
    if: github.event.pull_request.merged
    runs-on: ubuntu-latest
    environment: production
    concurrency: production
    permissions: {contents: read, actions: read}
    steps:
      - uses: actions/checkout@v5
        with: {ref: "${{ github.event.pull_request.merge_commit_sha }}"}
      - name: Install the plugin, and log in as the one who applies
        env:
          REPOSITORY: ${{ vars.APPLYCRD_REPOSITORY }}
          RELEASE: ${{ vars.APPLYCRD_RELEASE }}
          CREDENTIALS: ${{ secrets.APPLIER_KUBECONFIG }}
        run: |
          gh release download "$RELEASE" --repo "$REPOSITORY" --pattern '*linux*amd64.tar.gz' --output - |
            sudo tar -xz -C /usr/local/bin kubectl-applycrd
          (umask 077 && printf '%s' "$CREDENTIALS" >"$KUBECONFIG")
      - name: Fetch the plan of the last review
        env: {COMMIT: "${{ github.event.pull_request.head.sha }}"}
        run: |
          run=$(gh run list --workflow deploy --commit "$COMMIT" --status success --limit 1 --json databaseId --jq '.[0].databaseId')
          gh run download "$run" --name plan
      - id: decrypt-plan
        name: Decrypt the plan
        env: {PASSPHRASE: "${{ secrets.PLAN_PASSPHRASE }}"}
        run: openssl enc -d -aes-256-cbc -pbkdf2 -pass env:PASSPHRASE -in plan.enc -out plan
      - id: apply
        name: Apply it. After a failure or a timeout, run this job again.
        run: |
          read -ra flags <<<"$FLAGS"
          kubectl applycrd --expect-plan plan "${flags[@]}"
      - id: encrypt
        name: Encrypt the backup, which holds Secrets in clear
        if: ${{ always() && hashFiles('backup/*') != '' }}
        env: {PASSPHRASE: "${{ secrets.BACKUP_PASSPHRASE }}"}
        run: |
          : "${PASSPHRASE:?}"
          tar -cz backup | openssl enc -aes-256-cbc -pbkdf2 -pass env:PASSPHRASE -out backup.tar.gz.enc
      - uses: actions/upload-artifact@v6
        if: ${{ always() && steps.encrypt.outcome == 'success' }}
        with: {name: "backup-${{ github.run_attempt }}", path: backup.tar.gz.enc}
