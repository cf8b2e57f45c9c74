/* An application's extension: a collation, a function, an FTS5 tokenizer, a module and a LIKE of its own. */
#include <sqlite3ext.h>
#include <string.h>
SQLITE_EXTENSION_INIT1

/* Sorts by the last byte first. */
static int from_the_end(void *unused, int a_len, const void *a, int b_len, const void *b) {
    while (a_len > 0 && b_len > 0) {
        int difference = ((const unsigned char *)a)[--a_len] - ((const unsigned char *)b)[--b_len];
        if (difference) return difference;
    }
    return a_len - b_len;
}

static void checksum(sqlite3_context *context, int count, sqlite3_value **values) {
    int sum = 0;
    for (const unsigned char *text = sqlite3_value_text(values[0]); text && *text; text++) sum += *text;
    sqlite3_result_int(context, sum);
}

/* Matches by the first letter alone. */
static void like(sqlite3_context *context, int count, sqlite3_value **values) {
    const unsigned char *pattern = sqlite3_value_text(values[0]), *text = sqlite3_value_text(values[1]);
    if (pattern && text) sqlite3_result_int(context, *pattern == *text);
}

static int create_tokenizer(void *unused, const char **arguments, int count, Fts5Tokenizer **out) {
    static char no_state;
    *out = (Fts5Tokenizer *)&no_state;
    return SQLITE_OK;
}

static void delete_tokenizer(Fts5Tokenizer *tokenizer) {}

/* Splits at commas only. */
static int tokenize(Fts5Tokenizer *tokenizer, void *context, int flags, const char *text, int len,
                    int (*token)(void *, int, const char *, int, int, int)) {
    int status = SQLITE_OK;
    for (int start = 0, end = 0; end <= len && status == SQLITE_OK; end++) {
        if (end < len && text[end] != ',') continue;
        if (end > start) status = token(context, 0, text + start, end - start, start, end);
        start = end + 1;
    }
    return status;
}

/* A table of the numbers 1 to 3. */
typedef struct {
    sqlite3_vtab_cursor base;
    int number;
} Cursor;

static int connect(sqlite3 *db, void *unused, int count, const char *const *arguments, sqlite3_vtab **out, char **error) {
    if (!(*out = sqlite3_malloc(sizeof **out))) return SQLITE_NOMEM;
    memset(*out, 0, sizeof **out);
    return sqlite3_declare_vtab(db, "CREATE TABLE x(n)");
}

static int disconnect(sqlite3_vtab *table) { return sqlite3_free(table), SQLITE_OK; }
static int best_index(sqlite3_vtab *table, sqlite3_index_info *info) { return SQLITE_OK; }
static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **out) {
    return (*out = sqlite3_malloc(sizeof(Cursor))) ? SQLITE_OK : SQLITE_NOMEM;
}
static int close_cursor(sqlite3_vtab_cursor *cursor) { return sqlite3_free(cursor), SQLITE_OK; }
static int filter(sqlite3_vtab_cursor *cursor, int plan, const char *name, int count, sqlite3_value **values) {
    return ((Cursor *)cursor)->number = 1, SQLITE_OK;
}
static int next(sqlite3_vtab_cursor *cursor) { return ((Cursor *)cursor)->number++, SQLITE_OK; }
static int is_done(sqlite3_vtab_cursor *cursor) { return ((Cursor *)cursor)->number > 3; }
static int column(sqlite3_vtab_cursor *cursor, sqlite3_context *context, int at) {
    return sqlite3_result_int(context, ((Cursor *)cursor)->number), SQLITE_OK;
}
static int rowid(sqlite3_vtab_cursor *cursor, sqlite3_int64 *out) { return *out = ((Cursor *)cursor)->number, SQLITE_OK; }

static const sqlite3_module three = {
    .xCreate = connect, .xConnect = connect, .xBestIndex = best_index, .xDisconnect = disconnect,
    .xDestroy = disconnect, .xOpen = open_cursor, .xClose = close_cursor, .xFilter = filter,
    .xNext = next, .xEof = is_done, .xColumn = column, .xRowid = rowid,
};

int sqlite3_sample_init(sqlite3 *db, char **error, const sqlite3_api_routines *api) {
    SQLITE_EXTENSION_INIT2(api);
    fts5_tokenizer commas = {create_tokenizer, delete_tokenizer, tokenize};
    fts5_api *fts5 = 0;
    sqlite3_stmt *query = 0;
    sqlite3_prepare_v2(db, "SELECT fts5(?1)", -1, &query, 0);
    sqlite3_bind_pointer(query, 1, &fts5, "fts5_api_ptr", 0);
    sqlite3_step(query);
    sqlite3_finalize(query);
    if (!fts5) return SQLITE_ERROR;

    /* Like most extensions, it does not mark its functions as innocuous. */
    int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC;
    return fts5->xCreateTokenizer(fts5, "commas", 0, &commas, 0) ||
           sqlite3_create_collation(db, "from_the_end", SQLITE_UTF8, 0, from_the_end) ||
           sqlite3_create_function(db, "checksum", 1, flags, 0, checksum, 0, 0) ||
           sqlite3_create_function(db, "like", 2, flags, 0, like, 0, 0) || sqlite3_create_module(db, "three", &three, 0);
}
