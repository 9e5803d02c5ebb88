-- Charges requests to the sliding window of each key.
--
-- ARGV[1] holds, for each key: the window in microseconds, the burst, and how many
-- requests ask. The reply holds, for each key: how many are admitted, and how many
-- microseconds the others have to wait.
--
-- A key's value is a header (window, sum of the slices, start of the newest slice)
-- and slices, oldest first (time of the last request, count). A slice counts whole
-- until its last request leaves the window, so any error is on the side of refusing.
-- A slice closes at 1/32 of the burst, which bounds that error, or at 1/16 of the
-- window, which keeps old traffic from counting against a lowered quota.
--
-- Times are packed as doubles, since Lua's tostring keeps only 14 digits.
local HEADER, HEADER_SIZE = '>dI4d', 20
local SLICE, SLICE_SIZE = '>dI4', 12
-- One quota makes at most 51 slices. Only a changing quota reaches this.
local MAX_SLICES = 64

local pack, unpack, sub, call = struct.pack, struct.unpack, string.sub, redis.call
local clock = call('TIME')
local now = clock[1] * 1000000 + clock[2]

local function take(key, window, burst, asked)
  local value = call('GET', key) or ''
  local size, oldest = #value, HEADER_SIZE + 1
  local oldWindow, used, opened = window, 0, now
  if size > 0 then
    oldWindow, used, opened = unpack(HEADER, value)
  end
  while oldest < size do
    local last, count = unpack(SLICE, value, oldest)
    if last + window > now then break end
    used, oldest = used - count, oldest + SLICE_SIZE
  end

  local admitted = burst - used
  if admitted > asked then admitted = asked elseif admitted < 0 then admitted = 0 end
  -- A refusal writes only if the window changed, so that the key lives as long as it counts.
  if admitted > 0 or window ~= oldWindow then
    local kept, last, count = size, now, 0
    if oldest < size then
      local newestLast, newestCount = unpack(SLICE, value, size - SLICE_SIZE + 1)
      -- Slices stay in order though the clock is set back.
      if admitted == 0 or newestLast > now then last = newestLast end
      if admitted == 0 or size - oldest + 1 >= MAX_SLICES * SLICE_SIZE
          or (newestCount * 32 < burst and (now - opened) * 16 < window) then
        kept, count = size - SLICE_SIZE, newestCount
      end
    end
    if count == 0 then opened = now end
    used = used + admitted
    value = pack(HEADER, window, used, opened) .. sub(value, oldest, kept) .. pack(SLICE, last, count + admitted)
    oldest = HEADER_SIZE + 1
    -- Redis's expiry counts in whole milliseconds, from a clock that it reads apart.
    call('SET', key, value, 'PX', string.format('%d', (last + window - now) / 1000 + 10))
  end
  if admitted == asked then return admitted, 0 end

  while true do
    local last, count = unpack(SLICE, value, oldest)
    used, oldest = used - count, oldest + SLICE_SIZE
    if used < burst then return admitted, last + window - now end
  end
end

local reply = {}
for i = 1, #KEYS do
  local window, burst, asked = unpack('>dI4I4', ARGV[1], 16 * i - 15)
  reply[2 * i - 1], reply[2 * i] = take(KEYS[i], window, burst, asked)
end
return reply
