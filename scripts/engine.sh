#!/usr/bin/env bash
# Runs one real engine on a free loopback port, for tests and the demo.
#
#   engine.sh start NAME       prints a new folder; its file "env" holds the variables that tests read
#   engine.sh kill FOLDER      kills the engine, as a crash would
#   engine.sh restart FOLDER   starts a killed engine again, with its port and data
#   engine.sh stop FOLDER      kills the engine and deletes the folder
#
# ENGINE_HEAP (1g) and ENGINE_JAVA_OPTS tune the JVM at start.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

# The engines refuse to run as root.
as_user=()
[ "$(id -u)" != 0 ] || as_user=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)

# The folder gets its own view of the programs, since an ordinary user cannot reach root's cache.
lay_out() {
	local home java
	home=$("$ROOT/scripts/fetch-engine.sh" "$name")
	java=$("$ROOT/scripts/fetch-engine.sh" java)
	clone "$home" "$run/home"
	clone "$java" "$run/java"
	cp -R "$home/config" "$run/config"
	rm -rf "$run/home/logs"
	mkdir "$run/data" "$run/home/logs" "$run/tmp"
}

configure() {
	local heap=${ENGINE_HEAP:-1g}
	# Logging each collection and touching the whole heap at start only slow a test engine down.
	sed -i -E '/Xlog:gc|Xloggc|PrintGC|GCLog|AlwaysPreTouch|HeapDump|^-Xm[sx]/d' "$run/config/jvm.options"
	# shellcheck disable=SC2086 # One option a line.
	printf '%s\n' '' "-Xms$heap" "-Xmx$heap" -XX:-AlwaysPreTouch ${ENGINE_JAVA_OPTS:-} >>"$run/config/jvm.options"
	cat >"$run/config/$program.yml" <<-YAML
		cluster.name: $name
		network.host: 127.0.0.1
		http.port: $port
		transport.port: $(free_port)
		discovery.type: single-node
		path.data: $run/data
		path.repo: $run/repo
		cluster.routing.allocation.disk.threshold_enabled: false
		# On so small a heap, garbage that is not yet collected would trip the breaker.
		indices.breaker.total.use_real_memory: false
	YAML
	[[ $name != es? ]] || echo "xpack.security.enabled: false" >>"$run/config/$program.yml"
}

# certificate NAME EXTENSION... makes NAME.pem and NAME-key.pem, signed by ca.pem once that exists.
certificate() {
	local options=() extension
	[ "$1" = ca ] || options=(-CA "$run/config/ca.pem" -CAkey "$run/config/ca-key.pem" -addext basicConstraints=CA:FALSE)
	for extension in "${@:2}"; do options+=(-addext "$extension"); done
	"$run/java/bin/openssl" req -x509 -newkey rsa:2048 -noenc -days 30 -subj "/CN=$1" "${options[@]}" \
		-config "$run/java/ssl/openssl.cnf" -keyout "$run/config/$1-key.pem" -out "$run/config/$1.pem" 2>/dev/null
}

# secure turns on TLS under a private CA, and passwords. The user "admin" may do anything.
secure() {
	local password
	certificate ca keyUsage=keyCertSign
	certificate node subjectAltName=DNS:localhost,IP:127.0.0.1
	certificate client
	password=$(python3 -c 'import secrets; print(secrets.token_hex(12))')
	"secure_$program" "$password"
	url=https://admin:$password@127.0.0.1:$port
}

# This build cannot store users, so they live in files, which it reads again when they change.
secure_elasticsearch() {
	printf 'xpack.security.%s\n' "enabled: true" "autoconfiguration.enabled: false" "http.ssl.enabled: true" \
		"http.ssl.certificate: node.pem" "http.ssl.key: node-key.pem" >>"$run/config/elasticsearch.yml"
	echo "resource.reload.interval.high: 200ms" >>"$run/config/elasticsearch.yml"
	touch "$run"/config/{users,users_roles,roles.yml}
	ES_JAVA_HOME=$run/java/lib/jvm ES_PATH_CONF=$run/config "$run/home/bin/elasticsearch-users" useradd admin -p "$1" -r superuser >&2
}

# OpenSearch also takes client certificates, whose common name is the user.
secure_opensearch() {
	local hash layer users=$run/config/opensearch-security
	for layer in transport http; do
		printf "plugins.security.ssl.$layer.%s\n" "pemcert_filepath: node.pem" "pemkey_filepath: node-key.pem" "pemtrustedcas_filepath: ca.pem"
	done >>"$run/config/opensearch.yml"
	printf 'plugins.security.%s\n' "ssl.http.enabled: true" "allow_default_init_securityindex: true" \
		"restapi.roles_enabled: [all_access]" >>"$run/config/opensearch.yml"
	hash=$(PASSWORD=$1 OPENSEARCH_JAVA_HOME=$run/java/lib/jvm bash "$run/home/plugins/opensearch-security/tools/hash.sh" -env PASSWORD | tail -n 1)
	cat >"$users/internal_users.yml" <<-YAML
		_meta: {type: internalusers, config_version: 2}
		admin: {hash: "$hash", backend_roles: [admin]}
	YAML
	cat >"$users/config.yml" <<-YAML
		_meta: {type: config, config_version: 2}
		config: {dynamic: {authc: {
		  certificate: {http_enabled: true, order: 1, authentication_backend: {type: noop},
		    http_authenticator: {type: clientcert, challenge: false, config: {username_attribute: cn}}},
		  password: {http_enabled: true, order: 2, authentication_backend: {type: intern},
		    http_authenticator: {type: basic, challenge: true}}}}}
	YAML
}

# The engine gets a process group of its own: Elasticsearch 8 is a launcher and a server.
launch() {
	local jvm=$run/java/lib/jvm deadline=$((SECONDS + 300)) trust=()
	[ ! -e "$run/config/ca.pem" ] || trust=(--cacert "$run/config/ca.pem")
	set -m
	"${as_user[@]}" env -i -C "$run/home" PATH=/usr/bin:/bin HOME="$run/tmp" LANG=C.UTF-8 \
		OPENSEARCH_JAVA_HOME="$jvm" OPENSEARCH_PATH_CONF="$run/config" OPENSEARCH_TMPDIR="$run/tmp" \
		ES_JAVA_HOME="$jvm" ES_PATH_CONF="$run/config" ES_TMPDIR="$run/tmp" \
		"$run/home/bin/$program" </dev/null >>"$run/log" 2>&1 &
	echo $! >"$run/pid"
	disown
	set +m
	until curl --fail --silent --noproxy '*' --max-time 5 --output /dev/null "${trust[@]}" "$url/_cluster/health?wait_for_status=yellow&timeout=2s"; do
		if ! running || [ $SECONDS -gt $deadline ]; then
			tail -n 20 "$run/log" >&2
			die "$name did not start: the end of its log is above"
		fi
		sleep 0.3
	done
}

# A zombie has let go of its port and files, and a container may never reap it.
running() { [ -e "$run/pid" ] && pgrep --pgroup "$(cat "$run/pid")" --runstates D,R,S,T >/dev/null; }

crash() {
	if running; then kill -KILL -- "-$(cat "$run/pid")"; fi
	while running; do sleep 0.1; done
	rm -f "$run/pid"
}

remove() {
	crash
	rm -rf "$run"
}

start() {
	name=$1 program=elasticsearch
	[[ $name != os* ]] || program=opensearch
	need curl "Debian: apt-get install curl"
	need pgrep "Debian: apt-get install procps"
	need_python
	run=$(mktemp -d "${TMPDIR:-/var/tmp}/spladecar-$name.XXXXXX")
	trap remove EXIT
	lay_out
	port=$(free_port)
	url=http://127.0.0.1:$port
	configure
	[[ $name != *-secure ]] || secure
	[ "$(id -u)" != 0 ] || chown -R nobody "$run/config" "$run/data" "$run/home/logs" "$run/tmp"
	[ "$(id -u)" != 0 ] || chown nobody "$run"
	"${as_user[@]}" test -r "$run/config/jvm.options" || die "the user nobody cannot reach $run: set TMPDIR to a public folder"
	declare -p name program url | sed 's/^declare -- //' >"$run/state"
	local variable=SPLADECAR_TEST_${name^^}
	variable=${variable//-/_}
	printf 'export %s=%q\n' "$variable" "$url" "${variable}_CONFIG" "$run/config" >"$run/env"
	say "Starting $name on port $port"
	launch
	trap - EXIT
	echo "$run"
}

# shellcheck source=/dev/null
open() {
	run=$1
	[ -e "$run/state" ] || die "$run is not an engine's folder"
	. "$run/state"
}

case "${1:-}/$#" in
start/2) start "$2" ;;
kill/2) open "$2"; crash ;;
restart/2) open "$2"; crash; launch ;;
stop/2) open "$2"; remove ;;
*) die "usage: engine.sh start NAME | kill FOLDER | restart FOLDER | stop FOLDER" ;;
esac
