/* Serves the tools by the Model Context Protocol: JSON-RPC, one message to a line, one call at a time. */
#include <stdio.h>
#include <string.h>

#include "cua.h"

enum { MAX_MESSAGE_BYTES = 1 << 20 };
enum { PARSE_ERROR = -32700, INVALID_REQUEST = -32600, METHOD_NOT_FOUND = -32601 };

/* Newest first. They do not differ in what is used here. */
static const char *const VERSIONS[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

static json_t *initialize(json_t *parameters)
{
    const char *wanted = json_string_value(json_object_get(parameters, "protocolVersion")),
               *version = *VERSIONS;
    for (size_t index = 0; wanted && index < COUNT(VERSIONS); index++)
        if (!strcmp(wanted, VERSIONS[index]))
            version = wanted;
    return json_pack("{ss s{s{}} s{ss ss}}", "protocolVersion", version, "capabilities", "tools",
                     "serverInfo", "name", "cua", "version", "1");
}

/* Returns NULL if there is no such method. */
static json_t *carry_out(const char *method, json_t *parameters)
{
    if (!strcmp(method, "initialize"))
        return initialize(parameters);
    if (!strcmp(method, "tools/list"))
        return list_tools();
    if (!strcmp(method, "tools/call"))
        return call_tool(json_string_value(json_object_get(parameters, "name")),
                         json_object_get(parameters, "arguments"));
    return strcmp(method, "ping") ? NULL : json_object();
}

static void reply(json_t *id, const char *field, json_t *value)
{
    json_t *message = json_pack("{ss sO? so}", "jsonrpc", "2.0", "id", id, field, value);
    json_dumpf(message, stdout, JSON_COMPACT);
    json_decref(message);
    putchar('\n');
    fflush(stdout);
}

static void refuse(json_t *id, int code, const char *reason)
{
    reply(id, "error", json_pack("{si ss}", "code", code, "message", reason));
}

static void answer(const char *line, size_t size)
{
    json_t *message = json_loadb(line, size, JSON_ALLOW_NUL, NULL), *id = json_object_get(message, "id"),
           *result;
    const char *method = json_string_value(json_object_get(message, "method"));
    if (!message)
        refuse(NULL, PARSE_ERROR, "a message must be one line of JSON in UTF-8, of at most 1 MiB");
    else if (!method)
        refuse(id, INVALID_REQUEST, "a message must be an object that has a method");
    else if (id && (result = carry_out(method, json_object_get(message, "params"))))
        reply(id, "result", result);
    else if (id)
        refuse(id, METHOD_NOT_FOUND, "this server has only tools");
    json_decref(message);
}

int serve(void)
{
    static char line[MAX_MESSAGE_BYTES];
    size_t size = 0;
    for (int byte; (byte = getchar()) != EOF;) {
        if (byte == '\n' && size)
            answer(line, size);
        if (byte == '\n')
            size = 0;
        else if (size < sizeof line)
            line[size++] = (char)byte;
    }
    return 0;
}
