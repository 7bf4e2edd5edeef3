#!/usr/bin/env bash
# Prints the folder that holds a test engine, and installs it the first time.
# "java" is the conda environment whose JDK runs them all.
#
# Usage: fetch-engine.sh java | os2 | os3 | os2-neural | os2-secure | es7 | es8 | es8-secure | es9
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

OS2=2.19.1 OS3=3.5.0 ES7=7.17.29 ES8=8.19.6 ES9=9.2.0
NEURAL=(opensearch-job-scheduler opensearch-knn opensearch-ml-plugin neural-search)

# OpenSearch 2 needs the Security Manager, which JDKs after 21 dropped.
conda_opensearch() { cached "conda/opensearch-$1" conda_environment "opensearch=$1" openjdk=21; }

# maven FOLDER ARTIFACT... copies artifacts from Maven Central into FOLDER.
maven() {
	need mvn "Debian: apt-get install maven"
	local artifact
	for artifact in "${@:2}"; do
		(cd "$SCRATCH" && mvn --quiet --batch-mode -Djansi.mode=strip dependency:copy -Dartifact="$artifact" -DoutputDirectory="$1")
	done
}

# opensearch VERSION PLUGIN... FOLDER
opensearch() {
	local version=$1 home=${!#} environment plugin
	environment=$(conda_opensearch "$version")
	cp -a "$environment/libexec/opensearch" "$home"
	mkdir -p "$home/plugins" "$home/extensions"
	for plugin in "${@:2:$#-2}"; do
		maven "$SCRATCH" "org.opensearch.plugin:$plugin:$version.0:zip"
		OPENSEARCH_JAVA_HOME=$environment/lib/jvm "$home/bin/opensearch-plugin" install --silent --batch "file://$SCRATCH/$plugin-$version.0.zip"
	done
	chmod -R a+rX "$home"
}

# Elastic's own reduced build, the one that Maven Central carries. It has no scripts, pipelines or language analyzers.
elasticsearch() {
	need unzip "Debian: apt-get install unzip"
	maven "$SCRATCH" "org.elasticsearch.distribution.integ-test-zip:elasticsearch:$1:zip"
	unzip -q "$SCRATCH/elasticsearch-$1.zip" -d "$SCRATCH"
	mv "$SCRATCH/elasticsearch-$1" "$2"
	chmod -R a+rX "$2"
}

# es7_module FOLDER CLASS ARTIFACT... makes a module of Elastic's published jars.
es7_module() {
	maven "$1" "${@:3}"
	printf '%s\n' "name=$(basename "$1")" "description=$(basename "$1")" "classname=$2" \
		"version=$ES7" "elasticsearch.version=$ES7" java.version=1.8 >"$1/plugin-descriptor.properties"
}

# Only for 7.x does Elastic publish the code of rank_features and _reindex.
elasticsearch7() {
	elasticsearch "$ES7" "$1"
	es7_module "$1/modules/mapper-extras" org.elasticsearch.index.mapper.MapperExtrasPlugin \
		"org.elasticsearch.plugin:mapper-extras-client:$ES7"
	es7_module "$1/modules/reindex" org.elasticsearch.reindex.ReindexPlugin "org.elasticsearch.plugin:reindex-client:$ES7" \
		"org.elasticsearch.client:elasticsearch-rest-client:$ES7" "org.elasticsearch:elasticsearch-ssl-config:$ES7"
	cp "$1"/modules/x-pack-core/{http,commons-}*.jar "$1/modules/reindex"
}

case "$*" in
java) conda_opensearch $OS2 ;;
os2) cached engines/os2-$OS2 opensearch $OS2 ;;
os3) cached engines/os3-$OS3 opensearch $OS3 ;;
os2-neural) cached engines/os2-neural-$OS2 opensearch $OS2 "${NEURAL[@]}" ;;
os2-secure) cached engines/os2-secure-neural-$OS2 opensearch $OS2 opensearch-security "${NEURAL[@]}" ;;
es7) cached engines/es7-$ES7 elasticsearch7 ;;
es8 | es8-secure) cached engines/es8-$ES8 elasticsearch $ES8 ;;
es9) cached engines/es9-$ES9 elasticsearch $ES9 ;;
*) die "unknown engine \"$*\": want os2, os3, os2-neural, os2-secure, es7, es8, es8-secure or es9" ;;
esac
