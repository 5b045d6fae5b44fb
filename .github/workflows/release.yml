name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

concurrency:
  group: release-${{ github.ref }}

jobs:
  image:
    name: Publish the image
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read # to check out the tag
      packages: write # to push the image
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      - name: Build
        run: |
          docker build --pull --tag flipgate \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=${GITHUB_REF_NAME#v}" .

      - name: Check that the tag is the image's version
        run: |
          version=$(docker run --rm --entrypoint python flipgate -Ic 'import gate; print(gate.__version__)')
          if [ "v$version" != "$GITHUB_REF_NAME" ]; then
            echo "::error file=gate/__init__.py::The version is $version, and the tag is $GITHUB_REF_NAME."
            exit 1
          fi

      - name: Gate Reservo in the image
        run: |
          docker run --rm --volume "$PWD/cases/reservo:/reservo:ro" --workdir /reservo \
            --entrypoint python flipgate -Im gate check

      - name: Publish
        env:
          TOKEN: ${{ github.token }}
        run: |
          registry=ghcr.io
          image="$registry/${GITHUB_REPOSITORY,,}"
          docker login "$registry" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          for tag in "$GITHUB_REF_NAME" "${GITHUB_REF_NAME%%.*}"; do
            docker tag flipgate "$image:$tag"
            docker push "$image:$tag"
          done
          digest=$(docker inspect --format '{{index .RepoDigests 0}}' "$image:$GITHUB_REF_NAME")
          echo "To pin this release: \`uses: docker://$digest\`" >>"$GITHUB_STEP_SUMMARY"
