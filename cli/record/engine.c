// Chooses the engine and what triggers the samples, and says why.
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/cpu/cpu.h"
#include "cli/record/recording.h"
#include "sampler/protocol/program_kind.h"

static struct event clock_event(void)
{
	return (struct event){.name = "task-clock",
	                      .code = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK}};
}

static bool needs_kernel(const events_t *events)
{
	bool needs = false;
	array_each (event, events)
		needs |= event_needs_kernel(&event->code) || event->code.excludes_user;
	return needs;
}

static bool forbids_signals(const events_t *events)
{
	return SIGNAL_REPEATS_BREAKPOINT && events->count && events->items[0].code.type == PERF_TYPE_BREAKPOINT;
}

// Why the ring engine is called for, or NULL if the agent will do.
static const char *reason_for_ring(const struct recording *recording, const struct engine *engine,
                                   bool has_perf)
{
	if (scope_attaches(&recording->scope))
		return recording->scope.pids.count == 1 ? "the process was already running"
		                                        : "the processes were already running";
	enum program_kind kind = program_kind_of(recording->program);
	if (recording->engine != ENGINE_AUTO)
		return recording->engine == ENGINE_RING ? "--engine asks for it" : NULL;
	if (forbids_signals(&recording->events))
		return "the agent cannot sample a breakpoint on this CPU";
	if (program_starts_in_ring(kind) && has_perf)
		return program_describe(kind);
	return needs_kernel(&recording->events) && !clock_uses_sigtrap(engine->clock.source)
	           ? "the agent cannot sample the kernel's events without sigtrap"
	           : NULL;
}

static bool plan_events(struct recording *recording, struct engine *engine, struct error *error)
{
	struct sampling_wish wish = {
	    .period = recording->period,
	    .frequency = recording->options.frequency,
	    .has_frequency = recording->has_frequency,
	    .needs_period = log_dialect_of(recording->log_name, DIALECT_SONDE) == DIALECT_MLPD,
	    .avoids_kernel = engine->uses_agent && !clock_uses_sigtrap(engine->clock.source),
	};
	if (engine->uses_agent && forbids_signals(&recording->events))
		return fail(error, "the agent cannot sample a breakpoint on this CPU, where its signal would hang the "
		                   "program; leave out --engine");
	if (wish.needs_period && recording->events.count > 1)
		return fail(error, "an .mlpd log holds one event; name only one, or write a .sonde log");
	struct sampled_events *plan = &recording->options.events;
	if (!sampling_plan(recording->events.items, recording->events.count, &wish, plan, error))
		return false;
	if (!engine->uses_agent)
		plan->group = sampling_group_for_ring(plan);
	if (plan->group.codes[0].excludes_kernel)
		engine->clock.source = CLOCK_PERF_USER_SIGIO;
	return true;
}

static char *describe_trigger(const struct recording *recording, const struct engine *engine, bool sees_kernel)
{
	if (recording->options.mode == MODE_EVENT)
		return sampling_describe(&recording->options.events);
	if (engine->uses_agent)
		return must_strdup(engine->clock.description);
	if (!engine->ring)
		return must_strdup("no clock, since perf_event is refused, so time on the CPU has no stacks");
	return sees_kernel ? must_strdup("perf_event clock")
	                   : must_format("perf_event clock for user time only (perf_event_paranoid is %d)",
	                                 probe_paranoid_level());
}

bool engine_choose(struct recording *recording, struct engine *engine)
{
	const struct options *options = &recording->options;
	struct error error;
	struct event clock = clock_event();
	bool attaches = scope_attaches(&recording->scope);
	int refusal = event_try(&clock, EVENT_SAMPLED);
	// No timer can stand in for the kernel's share of an event, so that takes sigtrap.
	enum clock_source usual = options->mode == MODE_EVENT ? CLOCK_PERF_ALL : CLOCK_PERF_USER_SIGIO;
	*engine = (struct engine){.clock = probe_clock(CLOCK_PERF_ALL, usual)};
	const char *reason = reason_for_ring(recording, engine, !refusal);
	engine->uses_agent = !reason;
	// The ring's events are not planned for the agent's other way of signalling.
	engine->offers_agent =
	    !reason || (!attaches && recording->engine == ENGINE_AUTO && !forbids_signals(&recording->events) &&
	                (options->mode != MODE_EVENT || clock_uses_sigtrap(engine->clock.source)));
	if (options->mode == MODE_EVENT && !plan_events(recording, engine, &error)) {
		say("%s", error.text);
		return false;
	}
	// Waits can be seen without perf_event.
	if (recording->scope.is_whole_machine && refusal == EACCES)
		return attach_refuse_whole_machine();
	if (reason && refusal && !(attaches && options->mode == MODE_WALL)) {
		error = event_explain_refusal(&clock, refusal);
		say("cannot use the ring engine: %s; 'sonde record -- COMMAND' needs no perf_event", error.text);
		return false;
	}
	if (!refusal && recording->engine != ENGINE_AGENT) {
		struct event_group group = options->mode == MODE_EVENT
		                               ? sampling_group_for_ring(&options->events)
		                               : ring_clock(options_period(options), !clock.is_user_only);
		engine->ring = ring_create(&group, options->mode != MODE_EVENT, options->max_samples);
	}
	engine->why_no_ring = refusal ? "perf_event is refused" : "--engine agent rules out the ring engine";
	char *trigger = describe_trigger(recording, engine, !clock.is_user_only);
	engine->description =
	    reason ? must_format("ring, since %s; %s", reason, trigger) : must_format("agent; %s", trigger);
	free(trigger);
	return true;
}

void engine_free(struct engine *engine)
{
	if (engine->ring)
		ring_free(engine->ring);
	free(engine->description);
}
