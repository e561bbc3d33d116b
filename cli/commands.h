// Each takes the arguments from its own name on, and returns the exit status.
#pragma once

#include "cli/common/output.h"
#include "writer/output/output_name.h"

int command_record(int count, char **values);
// The same without its summary, and with the first -o final.
int command_record_for_top(int count, char **values);
// The index of the first word that is no option of a recording's, known or not.
int record_end_of_options(int count, char **values);
int command_top(int count, char **values);
int command_report(int count, char **values);
int command_annotate(int count, char **values);
int command_export(int count, char **values);
int command_diff(int count, char **values);
int command_stat(int count, char **values);
int command_stack(int count, char **values);
int command_events(int count, char **values);
int command_doctor(int count, char **values);
int command_coverage(int count, char **values);
