package classify

import (
	"regexp"
	"strings"
)

// secretEndings end the name of a column, an argument, a setting or a variable that holds a secret.
// A name such as password_changed_at, token_count or sort_key has none of them.
var secretEndings = []string{
	"password", "passwd", "passphrase", "passcode", "pwd", "secret", "token", "credential", "credentials", "apikey",
	"accesskey", "secretkey", "privatekey", "signingkey", "encryptionkey", "masterkey", "jwtkey", "servicekey",
	"authenticationstring",
}

// secretForms may follow such an ending, as in password_hash.
var secretForms = []string{"hash", "digest", "salt", "encrypted", "enc", "plain", "text", "value", "base"}

// secretWords are too short to be told from the end of another word, as in "bypass".
var secretWords = map[string]bool{"pass": true, "pw": true, "pin": true, "otp": true, "jwt": true, "cvv": true}

// IsSecretName reports whether a column, a setting or a variable is named like a secret.
func IsSecretName(name string) bool {
	name = strings.TrimRight(strings.ToLower(name), "0123456789")
	for _, form := range secretForms {
		name = strings.TrimSuffix(strings.TrimSuffix(name, form), "_")
	}
	if secretWords[name[strings.LastIndexAny(name, "_.@")+1:]] {
		return true
	}
	name = strings.ReplaceAll(name, "_", "")
	for _, ending := range secretEndings {
		if strings.HasSuffix(name, ending) {
			return true
		}
	}
	return false
}

// loginTable matches the tables whose rows are taken to hold a secret when an INSERT names no columns.
var loginTable = regexp.MustCompile(`(^|_)(user|login|credential|secret|token|password|api_?key)s?$`)

// arguments is a set of a function's arguments, with the first as its lowest bit.
type arguments uint8

func (a arguments) has(i int) bool { return i < 8 && a>>i&1 != 0 }

// secretArguments lists the functions that hash, encrypt and decrypt, with the arguments that are a key or clear text.
var secretArguments = map[string]arguments{
	"crypt": 0b1, "digest": 0b1, "hmac": 0b11, "md5": 0b1, "sha": 0b1, "sha1": 0b1, "sha2": 0b1,
	"sha224": 0b1, "sha256": 0b1, "sha384": 0b1, "sha512": 0b1, "kdf": 0b11, "validate_password_strength": 0b1,
	"encrypt": 0b11, "decrypt": 0b11, "encrypt_iv": 0b111, "decrypt_iv": 0b111,
	"aes_encrypt": 0b111, "aes_decrypt": 0b111, "des_encrypt": 0b11, "des_decrypt": 0b11,
	"pgp_sym_encrypt": 0b11, "pgp_sym_encrypt_bytea": 0b11, "pgp_sym_decrypt": 0b11, "pgp_sym_decrypt_bytea": 0b11,
	"pgp_pub_encrypt": 0b1, "pgp_pub_encrypt_bytea": 0b1, "pgp_pub_decrypt": 0b111, "pgp_pub_decrypt_bytea": 0b111,
	"asymmetric_encrypt": 0b110, "asymmetric_decrypt": 0b110, "asymmetric_sign": 0b100,
	"create_secret": 0b1, "update_secret": 0b10,
}

// mysqlSecretArguments are ciphers in MySQL, and mere encodings in PostgreSQL.
var mysqlSecretArguments = map[string]arguments{"encode": 0b11, "decode": 0b11}

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

var (
	// revealsNothing lists the functions whose result says too little of a secret to be one.
	revealsNothing = wordSet("gen_salt length char_length octet_length count exists")
	// expressionEnds are the words before and after which values belong to different columns.
	expressionEnds = wordSet(`AND OR XOR WHERE FROM SET SELECT VALUES RETURNING ON USING WHEN THEN ELSE JOIN GROUP ORDER
		HAVING LIMIT OFFSET FETCH UNION EXCEPT INTERSECT INTO UPDATE`)
	// links tie the values of an expression to the columns in it.
	links = wordSet("= := => <> != <=> < > <= >= ~ ~* ~~ LIKE ILIKE REGEXP RLIKE IN TO AS DISTINCT DEFAULT")
)
