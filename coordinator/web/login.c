/* Getting in and out: a credential asks for a link, and the link's page trades that for a cookie. */
#include "base/clock.h"
#include "coordinator/web/page.h"

/* ---- Over the pool's own port */

static void store_pass(struct coord_request *request, struct coord_store *store)
{
    msg_WebPass *pass = &request->message.web_pass;

    coord_store_add_pass(store, request->who.id, pass->kind, base_unix_s(), pass->secret);
}

static void send_pass(struct coord_request *request)
{
    msg_Message answer = {msg_Message_web_pass_tag, .web_pass = request->pool->web->place};

    answer.web_pass.kind = request->message.web_pass.kind;
    answer.web_pass.life_s = coord_pass_life_s(answer.web_pass.kind);
    memcpy(answer.web_pass.secret, request->message.web_pass.secret, COORD_PASS_BYTES);
    coord_peer_send(request->peer, &answer);
}

int coord_web_grant(struct coord_peer *peer, const msg_Message *message)
{
    msg_PassKind kind = message->web_pass.kind;

    if (!peer->who.id || (kind != msg_PASS_LINK && kind != msg_PASS_METRICS))
        return -EBADMSG;
    if (!peer->pool->web)
        return coord_peer_refuse(
            peer, msg_FAULT_REQUEST,
            "this pool has no dashboard.\nIts admin turns one on with `fallow-coordinator --web HOST:PORT`.");
    return coord_request(peer, message, store_pass, send_pass);
}

/* ---- Over HTTP */

static void set_cookie(struct coord_visit *visit, const char *secret, uint32_t life_s)
{
    const struct coord_web *web = visit->request.pool->web;
    g_autofree char *cookie =
        g_strdup_printf("%s=%s; Max-Age=%u; Path=/; HttpOnly; SameSite=Strict%s", web->cookie_name, secret,
                        life_s, web->place.has_tls ? "; Secure" : "");

    coord_http_reply(visit->exchange,
                     (struct coord_reply){COORD_HTTP_OK, "application/json", bytes_of_text("{}"), cookie});
}

static void start_session(struct coord_visit *visit, struct coord_store *store)
{
    coord_store_drop_pass(store, visit->secret);
    coord_store_add_pass(store, visit->request.who.id, msg_PASS_SESSION, visit->now_unix_s, visit->secret);
}

static void write_login(struct coord_visit *visit)
{
    set_cookie(visit, visit->secret, coord_pass_life_s(msg_PASS_SESSION));
}

static void end_session(struct coord_visit *visit, struct coord_store *store)
{
    coord_store_drop_pass(store, visit->secret);
}

static void write_logout(struct coord_visit *visit)
{
    set_cookie(visit, "", 0);
}

const struct coord_page coord_page_login = {"POST", "/api/login", msg_PASS_LINK, start_session, write_login};
const struct coord_page coord_page_logout = {"POST", "/api/logout", msg_PASS_SESSION, end_session,
                                             write_logout};
