#include "cli/push/secrets.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

static struct {
	const char *variable;
	char *value;
} secrets[] = {{"SONDE_PUSH_USER"}, {"SONDE_PUSH_PASSWORD"}, {"SONDE_PUSH_TOKEN"}};

void secrets_take_from_environment(void)
{
	for (size_t i = 0; i < COUNT_OF(secrets); i++) {
		char *value = getenv(secrets[i].variable);
		if (!value)
			continue;
		secrets[i].value = must_strdup(value);
		explicit_bzero(value, strlen(value));
		unsetenv(secrets[i].variable);
	}
}

const char *secrets_getenv(const char *variable)
{
	for (size_t i = 0; i < COUNT_OF(secrets); i++)
		if (strcmp(variable, secrets[i].variable) == 0)
			return secrets[i].value;
	return getenv(variable);
}
