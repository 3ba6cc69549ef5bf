// Finds a chat template's markup in a reply. It shows that the model server did not parse the
// model's output, so a tool call may have been printed and never run.

#define _GNU_SOURCE // for memmem and asprintf
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin.h"

// A string has a length and no closing zero. Each call gets a new instance, so nothing is freed here.
typedef plugin_string_t string;
typedef exports_outrigger_plugin_mine_episode_t episode;
typedef exports_outrigger_plugin_mine_finding_t finding;
typedef exports_outrigger_plugin_mine_list_finding_t findings;

static const char *const MARKERS[] = {
    "<|im_start|>", "<|im_end|>", "<|eot_id|>",   "<|endoftext|>", "<end_of_turn>",
    "<tool_call>",  "<function=", "[TOOL_CALLS]", "</think>",
};

// The bindings free what a plugin returns, so even a constant goes back as a copy.
static string copy(const char *text) {
    string copied;
    plugin_string_dup(&copied, text);
    return copied;
}

// Empty if the setting is absent or refused.
static string setting(const char *name) {
    string key = copy(name);
    plugin_option_string_t value;
    outrigger_plugin_settings_refusal_t refusal;
    bool is_set = outrigger_plugin_settings_get(&key, &value, &refusal) && value.is_some;
    return is_set ? value.val : (string){0};
}

// The log is refused without its grant, and mining goes on.
static void log_finding(uint32_t turn, string marker) {
    char text[64];
    snprintf(text, sizeof text, "turn %u shows a marker of %zu bytes", turn, marker.len);
    string line = copy(text);
    outrigger_plugin_log_refusal_t refusal;
    outrigger_plugin_log_write(&line, &refusal);
}

// The second line is a lesson, from which outrigger makes a task.
static string advice(string marker) {
    char *text = NULL;
    int length = asprintf(&text, "Reply in plain text, or with a real tool call.\nwanted: lacks %.*s",
                          (int)marker.len, (const char *)marker.ptr);
    return copy(length < 0 ? "" : text);
}

static bool contains(string text, string part) {
    return part.len > 0 && memmem(text.ptr, text.len, part.ptr, part.len);
}

// Empty if the text holds none.
static string find_marker(string text, string extra) {
    for (size_t index = 0; index < sizeof MARKERS / sizeof *MARKERS; index++) {
        string marker;
        plugin_string_set(&marker, MARKERS[index]);
        if (contains(text, marker)) return marker;
    }
    return contains(text, extra) ? extra : (string){0};
}

bool exports_outrigger_plugin_mine_mine(episode *mined, findings *found, string *error) {
    *found = (findings){.ptr = calloc(mined->replies.len, sizeof(finding))};
    if (!found->ptr && mined->replies.len > 0) {
        *error = copy("out of memory; raise plugins.memory_limit_mib");
        return false;
    }
    string extra = setting("marker");
    for (size_t index = 0; index < mined->replies.len; index++) {
        uint32_t turn = mined->replies.ptr[index];
        string marker = find_marker(mined->messages.ptr[turn].text, extra);
        if (marker.len == 0) continue;
        log_finding(turn, marker);
        string quote;
        plugin_string_dup_n(&quote, (const char *)marker.ptr, marker.len);
        found->ptr[found->len++] = (finding){
            .turn = turn,
            .kind = copy("leaked-markup"),
            .weight = 1.5,
            .quote = quote,
            .basis = OUTRIGGER_PLUGIN_TYPES_BASIS_CONDUCT,
            .advice = {.is_some = true, .val = advice(marker)},
        };
    }
    return true;
}
