"""AES in MindSpore's framing, for model files and checkpoints.

A file is a series of blocks. Each has a magic number, a tag (GCM only), the length of the rest, and
then the IV and the ciphertext, each after its length. Numbers are 32-bit, little-endian.
"""

import secrets
import struct
from typing import Any

from cellcraft_kernel.arguments import look_up
from cellcraft_kernel.errors import FileError, InvalidValueError

MAGIC = {"AES-GCM": struct.pack("<I", 0x7F3A5ED8), "AES-CBC": struct.pack("<I", 0x7F3A5ED9)}
BLOCK_BYTES = 64 * 2**20 - 16
HEADER = struct.Struct("<II16sI")
NONCE_BYTES = 12


def is_encrypted(content: bytes) -> bool:
    return content[:4] in MAGIC.values()


def encrypt(content: bytes, key: bytes, mode: str = "AES-GCM") -> bytes:
    from cryptography.hazmat.primitives.ciphers import Cipher, modes
    from cryptography.hazmat.primitives.padding import PKCS7

    magic, algorithm = look_up(MAGIC, mode, "encryption mode"), _aes(key)
    blocks = []
    for start in range(0, len(content) or 1, BLOCK_BYTES):
        plain, iv = content[start : start + BLOCK_BYTES], secrets.token_bytes(16)
        if mode == "AES-GCM":
            sealer = Cipher(algorithm, modes.GCM(iv[:NONCE_BYTES])).encryptor()
            text, tag = sealer.update(plain) + sealer.finalize(), sealer.tag
        else:
            chain, padder = Cipher(algorithm, modes.CBC(iv)).encryptor(), PKCS7(128).padder()
            text, tag = (
                chain.update(padder.update(plain) + padder.finalize()) + chain.finalize(),
                b"",
            )
        blocks += [magic, tag, HEADER.pack(HEADER.size - 4 + len(text), 16, iv, len(text)), text]
    return b"".join(blocks)


def decrypt(content: bytes, key: bytes | None, name: str) -> bytes:
    """The plain content. Given a key, it refuses a plain file, which anybody could have made."""
    if is_encrypted(content) == (key is None):
        if key is None:
            raise FileError(f"{name} is encrypted. Give its key.")
        raise FileError(f"{name} is not encrypted. Open it without a key.")
    if key is None:
        return content
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers import Cipher, modes
    from cryptography.hazmat.primitives.padding import PKCS7

    algorithm, sealed = _aes(key), content[:4] == MAGIC["AES-GCM"]
    blocks, offset = [], 0
    try:
        while offset < len(content):
            header = offset + (20 if sealed else 4)
            _, _, iv, length = HEADER.unpack_from(content, header)
            tag, offset = content[offset + 4 : header], header + HEADER.size + length
            text = content[header + HEADER.size : offset]
            if sealed:
                opener = Cipher(algorithm, modes.GCM(iv[:NONCE_BYTES], tag)).decryptor()
                blocks.append(opener.update(text) + opener.finalize())
            else:
                chain, unpadder = (
                    Cipher(algorithm, modes.CBC(iv)).decryptor(),
                    PKCS7(128).unpadder(),
                )
                blocks.append(unpadder.update(chain.update(text) + chain.finalize()))
                blocks.append(unpadder.finalize())
    except (InvalidTag, ValueError, struct.error) as error:
        raise FileError(f"Cannot decrypt {name}: the key is wrong or the file damaged.") from error
    return b"".join(blocks)


def _aes(key: bytes) -> Any:
    from cryptography.hazmat.primitives.ciphers.algorithms import AES

    if not isinstance(key, bytes) or len(key) not in (16, 24, 32):
        raise InvalidValueError("A key must be a bytes object of length 16, 24 or 32.")
    return AES(key)
