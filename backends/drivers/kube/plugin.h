/* Runs a kubeconfig's exec plugin: the program that prints a credential. */
#ifndef GPUDECK_KUBE_PLUGIN_H
#define GPUDECK_KUBE_PLUGIN_H
#include "backends/drivers/kube/kubeconfig.h"

/* The `status` of its ExecCredential, for the caller to free. It gets the terminal only while that is in
 * its normal mode, so never under a full-screen view; a prompt is then quoted in the error. */
cJSON *kube_plugin_run(const struct kubeconfig *config, const struct cancel *cancel, struct error *err);

#endif
