# Copy this to .github/workflows/ of the repository whose pull requests you want measured.
#
# pull_request_target gives this job the secrets even for a fork's pull request,
# so never add a step that checks out or runs the pull request's code.
name: Benchmark

on:
  pull_request_target:
    types: [labeled]

permissions:
  contents: read

jobs:
  compare:
    if: github.event.label.name == 'benchmark'
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - name: Start the compare DAG
        shell: bash
        env:
          AIRFLOW_URL: ${{ vars.AIRFLOW_URL }}
          AIRFLOW_USER: ${{ secrets.AIRFLOW_USER }}
          AIRFLOW_PASSWORD: ${{ secrets.AIRFLOW_PASSWORD }}
          GITHUB_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          BASE_SHA: ${{ github.event.pull_request.base.sha }}
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
        run: |
          airflow=${AIRFLOW_URL:?Set the repository variable AIRFLOW_URL}
          airflow=${airflow%/}
          request() { curl --silent --show-error --max-time 60 --retry 3 "$@"; }
          post() { request --header 'Content-Type: application/json' --data-binary @- "$@"; }

          # The commit that the branch grew from. Against the base's tip, others' work would count as its own.
          request --fail --header "Authorization: Bearer $GITHUB_TOKEN" --output "$RUNNER_TEMP/range.json" \
            "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/compare/$BASE_SHA...$HEAD_SHA?per_page=1"
          base=$(jq --exit-status --raw-output .merge_base_commit.sha "$RUNNER_TEMP/range.json")
          control="git:$GITHUB_SERVER_URL/$GITHUB_REPOSITORY@$base"

          token=$(jq --null-input '{username: env.AIRFLOW_USER, password: env.AIRFLOW_PASSWORD}' |
            post --fail "$airflow/auth/token" | jq --exit-status --raw-output .access_token)
          echo "::add-mask::$token"

          status=$(jq --null-input --arg control "$control" '{
              dag_run_id: "pull-request-\(env.NUMBER)-\(env.GITHUB_RUN_ID)-\(env.GITHUB_RUN_ATTEMPT)",
              logical_date: null,
              conf: {control: $control, pull_request: (env.NUMBER | tonumber)}
            }' |
            post --header "Authorization: Bearer $token" --output "$RUNNER_TEMP/run.json" \
              --write-out '%{http_code}' "$airflow/api/v2/dags/compare/dagRuns")

          # 409: a try whose answer was lost has started this very run.
          if [[ $status != 200 && $status != 409 ]]; then
            echo "Airflow answered $status: $(cat "$RUNNER_TEMP/run.json")"
            exit 1
          fi
