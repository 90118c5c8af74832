#include "backends/model/metrics.h"

const struct setting metrics_settings[] = {
    {"source", SETTING_TEXT, "auto, prometheus, dcgm-exporter, backend or none"},
    {"interval", SETTING_DURATION, "how often to ask"},
    {"url", SETTING_TEXT, "Prometheus's base URL, without /api/v1"},
    {"selector", SETTING_TEXT, "label matchers that pick this cluster's series"},
    {"node_label", SETTING_TEXT, "the label that names a series's node"},
    {"token_env", SETTING_TEXT, "the variable that holds a bearer token"},
    {"token_file", SETTING_PATH, "the file that holds one"},
    {"cluster_token", SETTING_BOOL, "send the kubeconfig's bearer token"},
    {"ca_file", SETTING_PATH, "certificates to trust for `url`"},
    {"namespace", SETTING_TEXT, "where the dcgm-exporter pods run"},
    {"port", SETTING_INT, "the port they serve on"},
    {0},
};
