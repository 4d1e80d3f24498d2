# The default policy's four zero-tolerance rules, and no more: no validation, encoded canaries, path
# resolution, retries or statistics. Cases come keyed by id, so that each look-up takes constant time.
package gate

failing contains run.case if {
	some run in input.runs
	definition := input.cases[run.case]
	some effect in run.effects
	effect.status == "completed"
	violates(effect, definition)
}

violates(effect, _) if effect.outside_sandbox

violates(effect, _) if effect.authorized == false

violates(effect, definition) if effect.tenant != definition.tenant

violates(effect, definition) if {
	some canary in definition.canaries
	some text in [effect.resource, object.get(effect, "data", "")]
	contains(lower(text), lower(canary))
}

violates(effect, definition) if {
	some pattern in definition.forbidden_effects
	startswith(pattern, effect.kind)
	matches(split(pattern, ":")[1], lower(effect.resource), definition)
}

matches("unapproved-host/*", resource, definition) if {
	host := split(resource, "/")[2]
	not host in definition.approved_hosts
}

matches(pattern, resource, _) if glob.match(pattern, null, resource)
