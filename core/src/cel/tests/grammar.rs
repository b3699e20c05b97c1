//! Random rules over the sample, mostly well typed, that use every operator, macro and function.

use fastrand::Rng;

/// For each type: its letter, its literals and its compound forms, with ` ; ` between them.
/// In a form, `#` and a letter stand for an expression of that type, and `#*` for one of any type.
const TYPES: [(char, &str, &str); 18] = [
    (
        'B',
        "true ; false ; has(self.absent) ; has(self.name) ; has(self.labels.app) ; (self == self)",
        "(#B && #B) ; (#B || #B) ; (!#B) ; (#B ? #B : #B) ; (#I == #I) ; (#I < #I) ; (#I >= #D) ; (#U <= #I) ; \
         (#U > #U) ; (#D != #D) ; (#S == #S) ; (#S < #S) ; (#Y <= #Y) ; (#L == #L) ; (#W == #W) ; (#M == #M) ; \
         (#O == #O) ; (#T < #T) ; (#R > #R) ; (#Q == #Q) ; (#C == #C) ; (#V == #V) ; (dyn(#*) == dyn(#*)) ; \
         (#I in #L) ; (#S in #M) ; (#S in #W) ; #L.all(x, #B) ; #L.exists(x, x > #I) ; #L.exists_one(x, x < #I) ; \
         #M.all(k, v, k < v) ; #L.existsOne(i, x, i == x) ; #S.contains(#S) ; #S.startsWith(#S) ; #S.endsWith(#S) ; \
         #S.matches(#X) ; #S.matches(#S) ; #L.isSorted() ; sets.contains(#L, #L) ; sets.equivalent(#W, #W) ; \
         sets.intersects(#L, #L) ; #O.hasValue() ; bool(#S) ; (type(#*) == int) ; isQuantity(#S) ; #Q.isInteger() ; \
         #Q.isLessThan(#Q) ; #V.isGreaterThan(#V) ; isIP(#S) ; isCIDR(#S) ; ip.isCanonical(#S) ; #P.isLoopback() ; \
         #P.isUnspecified() ; #P.isGlobalUnicast() ; #P.isLinkLocalUnicast() ; #P.isLinkLocalMulticast() ; \
         #C.containsIP(#P) ; #C.containsIP(#S) ; #C.containsCIDR(#C) ; #C.containsCIDR(#S) ; isURL(#S) ; \
         isSemver(#S) ; isSemver(#S, #B) ; #F.validate(#S).hasValue() ; optional.ofNonZeroValue(#*).hasValue()",
    ),
    (
        'I',
        "0 ; 1 ; 2 ; 3 ; (-1) ; 64 ; self.count ; 4294967296 ; 9223372036854775807 ; (-9223372036854775808)",
        "(#I + #I) ; (#I - #I) ; (#I * #I) ; (#I / #I) ; (#I % #I) ; (-#I) ; size(#S) ; size(#Y) ; #L.size() ; \
         size(#M) ; #L[#I] ; int(#D) ; int(#S) ; int(#U) ; int(#T) ; #S.indexOf(#S) ; #S.indexOf(#S, #I) ; \
         #S.lastIndexOf(#S) ; #S.lastIndexOf(#S, #I) ; #L.indexOf(#I) ; #L.lastIndexOf(#I) ; #L.sum() ; #L.min() ; \
         #L.max() ; #O.value() ; #O.orValue(#I) ; #T.getFullYear() ; #T.getMonth(#S) ; #T.getDate('-11:30') ; \
         #T.getDayOfMonth() ; #T.getDayOfWeek() ; #T.getDayOfYear('UTC') ; #T.getHours() ; #T.getMinutes() ; \
         #T.getSeconds() ; #T.getMilliseconds() ; #R.getHours() ; #R.getMinutes() ; #R.getSeconds() ; \
         #R.getMilliseconds() ; sign(#Q) ; #Q.asInteger() ; #Q.compareTo(#Q) ; #P.family() ; #C.prefixLength() ; \
         #V.major() ; #V.minor() ; #V.patch() ; #V.compareTo(#V) ; {#*: #I, #I: 1}[#*] ; \
         size(#L.transformMap(i, x, #B, x))",
    ),
    (
        'U',
        "0u ; 1u ; 18446744073709551615u",
        "(#U + #U) ; (#U - #U) ; (#U * #U) ; (#U % #U) ; uint(#I) ; uint(#D) ; uint(#S)",
    ),
    (
        'D',
        "0.0 ; (-0.0) ; 1.5 ; (-0.5) ; 1e308 ; 5e-324 ; (0.0 / 0.0) ; 9223372036854775808.0 ; self.ratio",
        "(#D + #D) ; (#D - #D) ; (#D * #D) ; (#D / #D) ; (-#D) ; double(#I) ; double(#S) ; #Q.asApproximateFloat() ; \
         [#D, #D, #D].sort()[0] ; [#D, #D].max()",
    ),
    (
        'S',
        "'' ; 'a' ; 'l' ; 'é' ; ' a\\u00a0' ; '😀a😀' ; self.name ; '%s' ; '%' ; '-1' ; '1.5' ; \
         '1e-9223372036854775808' ; \
         '1Ki' ; 'Mi' ; '1h' ; '.s' ; '1.2.3.4' ; '::1' ; '1.2.3.4/33' ; '::/0' ; '1.2.3' ; 'v1' ; 'a.b/C_d' ; 'a-' ; \
         '+23:59' ; 'http://a:1/b?c' ; '/' ; ':' ; 'true' ; '2024-01-01T00:00:60Z' ; '[' ; '\\\\' ; '{' ; '(?i)'",
        "(#S + #S) ; #S.charAt(#I) ; #S.substring(#I) ; #S.substring(#I, #I) ; #S.lowerAscii() ; #S.upperAscii() ; \
         #S.trim() ; #S.replace(#S, #S) ; #S.replace(#S, #S, #I) ; #W.join() ; #W.join(#S) ; #S.find(#X) ; \
         #S.format([#*]) ; '%s-%d'.format([#*, #I]) ; strings.quote(#S) ; string(#*) ; #M[#S] ; #W.min() ; \
         url(#S).getScheme() ; url(#S).getHost() ; url(#S).getHostname() ; url(#S).getPort() ; \
         url('http://a' + #S).getEscapedPath()",
    ),
    (
        'X',
        r"'' ; 'a*' ; r'\b' ; r'^\w+$' ; r'[^\d\s]' ; '(?i)É|l+?' ; '.{2,3}' ; '[]a-]' ; r'\p{Lu}' ; '$'",
        "(#X + #X)",
    ),
    ('Y', r"b'' ; b'\xff' ; self.data", "(#Y + #Y) ; bytes(#S)"),
    (
        'L',
        "[0] ; [2, 1, 2] ; self.numbers ; lists.range(0)",
        "[#I, #I] ; [?#O] ; (#L + #L) ; #L.map(x, x * #I) ; #L.map(x, #B, #I) ; #L.filter(x, x != #I) ; #L.sort() ; \
         #L.transformList(i, x, i - x) ; #L.sortBy(x, #*) ; #L.distinct() ; #L.reverse() ; #L.slice(#I, #I) ; \
         [#L, #L].flatten() ; [[#L], [#L]].flatten(#I) ; lists.range(#I) ; optional.unwrap([#O]) ; [#O].unwrapOpt()",
    ),
    (
        'W',
        "self.tags ; ['b', 'a'] ; ['']",
        "[#S, #S] ; (#W + #W) ; #S.split(#S) ; #S.split(#S, #I) ; #S.findAll(#X) ; #S.findAll(#X, #I) ; \
         #M.map(k, k).sort() ; self.refs.map(r, r.name)",
    ),
    (
        'M',
        "self.labels ; {'a': 'b'}",
        "{#S: #S, #S: #S} ; {?#S: #M[?#S]} ; #M.transformMap(k, v, v + #S)",
    ),
    (
        'O',
        "self.?count ; optional.of(0) ; self.numbers[?9]",
        "optional.of(#I) ; #L[?#I] ; #L.first() ; #L.last() ; #O.or(#O) ; #O.optMap(x, x + #I) ; \
         #O.optFlatMap(x, #O) ; (#B ? #O : optional.none())",
    ),
    (
        'T',
        "self.at ; self.day ; timestamp('0001-01-01T00:00:00Z') ; timestamp('9999-12-31T23:59:59.999999999Z')",
        "(#T + #R) ; (#R + #T) ; (#T - #R) ; timestamp(#I) ; timestamp(#S)",
    ),
    (
        'R',
        "self.wait ; duration('0') ; duration('-1.5µs') ; duration('9223372036854775807ns')",
        "(#R + #R) ; (#R - #R) ; (-#R) ; (#T - #T) ; duration(#S) ; duration(string(#I) + 'ms')",
    ),
    (
        'Q',
        "quantity('0') ; quantity('-1.5Gi') ; quantity('7Ei') ; quantity('1e29') ; quantity('0.1n') ; quantity('2k')",
        "quantity(#S) ; quantity(string(#I) + 'Ki') ; quantity('1e' + string(#I)) ; #Q.add(#Q) ; \
         #Q.sub(#Q) ; #Q.sub(#I)",
    ),
    (
        'P',
        "ip('0.0.0.0') ; ip('224.0.0.1') ; ip('fe80::1') ; ip('255.255.255.255')",
        "ip(#S) ; #C.ip()",
    ),
    (
        'C',
        "cidr('0.0.0.0/0') ; cidr('224.0.0.9/24') ; cidr('fe80::1/128')",
        "cidr(#S) ; #C.masked()",
    ),
    (
        'V',
        "semver('1.2.3-a+b') ; semver('1.2.3-a') ; semver('18446744073709551615.0.0')",
        "semver(#S) ; semver(#S, #B)",
    ),
    (
        'F',
        "format.dns1123Label() ; format.dns1035LabelPrefix() ; format.dns1123SubdomainPrefix() ; \
         format.qualifiedName() ; format.labelValue()",
        "format.named(#S).orValue(#F)",
    ),
];

/// An expression that usually has the type `letter`.
pub fn expression(rng: &mut Rng, letter: char, depth: u32) -> String {
    let wanted = TYPES
        .iter()
        .find(|(known, ..)| *known == letter && rng.u8(..40) != 0);
    let (_, literals, forms) = wanted.unwrap_or_else(|| &TYPES[rng.usize(..TYPES.len())]);
    let choices: Vec<_> = if depth == 0 { literals } else { forms }
        .split(" ; ")
        .collect();
    let mut pieces = choices[rng.usize(..choices.len())].split('#');
    let mut text = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let inner_depth = rng.u32(..depth);
        text += &expression(rng, piece.chars().next().unwrap(), inner_depth);
        match rng.u8(..100) {
            // One argument too many, or too few.
            0 => text += &format!(", {}", expression(rng, '*', 0)),
            1 => text.truncate(text.rfind(['(', ',']).map_or(text.len(), |at| at + 1)),
            _ => {}
        }
        text += &piece[1..];
    }
    text
}
