# shellcheck shell=bash
# Installs the dependencies of the tests of the status page, the systemd unit and the Kubernetes examples.
debian chromium chromium-driver systemd util-linux openssl
conda kubernetes kubernetes-server=1.34 kubernetes-client=1.34 etcd
[[ ! -d .tools/kubernetes/bin ]] || export KUBERNETES_BIN=$PWD/.tools/kubernetes/bin
